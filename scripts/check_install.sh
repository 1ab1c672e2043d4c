#!/usr/bin/env bash
# Install the last commit from a wheel and from a git URL, and use each outside the checkout.
# Usage: check_install.sh UV [options for `uv pip install`]
set -euo pipefail
uv=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git clone --quiet . "$scratch/source"
"$uv" build --quiet --out-dir "$scratch/dist" "$scratch/source"
for package in "$scratch"/dist/*.whl "cl-lib @ git+file://$scratch/source"; do
    echo "Installing $package"
    place=$(mktemp -d "$scratch/place.XXXX")
    "$uv" venv --quiet "$place/venv"
    "$uv" pip install --quiet --python "$place/venv/bin/python" "$@" "$package"
    (
        cd "$place"
        venv/bin/cl-lib figure 2
        test -s figures/figure_2.png -a -s figures/figure_2.csv
        for number in 7 10 11 12; do
            time venv/bin/cl-lib figure $number
        done
        venv/bin/cl-lib train --profile quick
    )
done
