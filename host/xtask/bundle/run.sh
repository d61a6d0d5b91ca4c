#!/usr/bin/env bash
# Runs Warpcell's tests or its benchmark on this machine's GPU.
set -eo pipefail

WARPCELL_BUNDLE=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
export WARPCELL_BUNDLE
# Without this, a machine with no GPU would skip the GPU's cases and pass.
export WARPCELL_REQUIRE_GPU=1
export WARPCELL_CACHE=${WARPCELL_CACHE:-$WARPCELL_BUNDLE/cache}

run_tests() {
    local options=() filters=() failed=0 argument filter suite
    while (($#)); do
        argument=$1
        shift
        case $argument in
        --skip | --test-threads | --color | --format)
            options+=("$argument" "${1:?$argument needs a value}")
            shift
            ;;
        -*) options+=("$argument") ;;
        *) filters+=("$argument") ;;
        esac
    done
    ((${#filters[@]})) || filters=("")

    # The end-to-end harness takes one filter at a time.
    for filter in "${filters[@]}"; do
        for suite in device-cuda end-to-end; do
            echo "== $suite $filter"
            "$WARPCELL_BUNDLE/tests/$suite" "${options[@]}" ${filter:+"$filter"} || failed=1
        done
    done
    return "$failed"
}

need() {
    if ! test -e "$WARPCELL_BUNDLE/$2"; then
        echo "this bundle lacks the part \`$1\`; pack it with: cargo xtask gpu-bundle $1" >&2
        exit 2
    fi
}

use_wheel() {
    python3 -m zipfile --extract "$WARPCELL_BUNDLE/warpcell.whl" "$WARPCELL_BUNDLE/python"
    export PYTHONPATH=$WARPCELL_BUNDLE/python${PYTHONPATH:+:$PYTHONPATH}
}

case ${1:-test} in
test)
    need test tests/end-to-end
    "$WARPCELL_BUNDLE/warpcell" info --device cuda >/dev/null
    run_tests "${@:2}"
    ;;
bench)
    need bench bench
    # The sections `hopper` and `python` are skipped without the package.
    if test -e "$WARPCELL_BUNDLE/warpcell.whl"; then use_wheel; fi
    exec "$WARPCELL_BUNDLE/bench" "${@:2}"
    ;;
python)
    need python warpcell.whl
    use_wheel
    cd "$WARPCELL_BUNDLE"
    WARPCELL_PLUGINS=$PWD/plugins exec python3 -m pytest -rs tests/python "${@:2}"
    ;;
*)
    echo "usage: $0 [test [FILTER]... | python [ARG]... | bench [--json] [SECTION]...]" >&2
    exit 2
    ;;
esac
