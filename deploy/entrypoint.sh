#!/bin/sh
# The image's entry point. numba reads only a cache that it can also write, and the root may be read-only,
# so the code that was compiled into the image is copied out first. Another kind of CPU compiles its own.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -Rn "$(dirname "$(command -v foregrant)")/../kernels/." "$NUMBA_CACHE_DIR"
exec foregrant "$@"
