# shellcheck shell=sh
# Gives logins no GPU until they ask gpuset for one. Link it as /etc/profile.d/gpuset.sh.
# A mask that is set already is a lease's or a scheduler's, and stays.
if command -v gpuset >/dev/null; then
    export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-use-gpuset}"
    case $- in
    *i*) gpuset ls --summary 2>/dev/null || true ;;
    esac
fi
