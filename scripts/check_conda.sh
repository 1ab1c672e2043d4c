#!/usr/bin/env bash
# Create environment.yml's environment in a scratch folder, then test and build the book in it.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

micromamba create --yes --quiet --prefix "$scratch/env" --file environment.yml
micromamba run --prefix "$scratch/env" make test book VENV=
