#!/bin/sh
# Runs the spiral classifier and times it. Usage: examples/demo.sh [path of the hotstart command]
set -eu

examples=$(dirname "$0")
hotstart=${1:-$examples/../build/bin/hotstart}
set -- "$examples/spirals/model.mlir" "$examples/spirals/weights.npz" "$examples/spirals/points.npz"

echo "A perceptron, trained in JAX and exported as StableHLO, sorts 2,000 points into three spirals."
echo "Output 0 is each point's spiral, and output 1 is the share that it got right."
for command in run bench; do
  printf '\n$ hotstart %s %s\n' "$command" "$*"
  "$hotstart" "$command" "$@"
done
