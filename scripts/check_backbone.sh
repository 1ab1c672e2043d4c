#!/usr/bin/env bash
# Install the last commit with timm, and run the image path on a pretrained ResNet-18.
# The pins are left out, because torchvision must choose the torch that it was built for.
# Usage: check_backbone.sh PYTHON
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git clone --quiet . "$scratch/source"
"$1" -m venv "$scratch/venv"
cd "$scratch"
venv/bin/pip install --quiet --no-compile './source[backbone]'
CL_LIB_FEATURES=$scratch/features venv/bin/python source/scripts/check_backbone.py
