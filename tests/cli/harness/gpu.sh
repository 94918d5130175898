# Lets a job read and change the fake driver's state while dgx-tune runs.
# A FIELD is a number in tests/fakes/nvml/state.rs: energy_mj, celsius, busy_percent, draw_mw,
# clock_mhz, throttle_reasons, limit_mw. GPUs count from 0.
# shellcheck shell=sh

PATH=/usr/bin:/bin

# The target temperature has a `celsius` too.
gpu_pattern() {
  case $1 in
    celsius) echo '"used_mib":[0-9]+,"celsius":' ;;
    *) echo "\"$1\":" ;;
  esac
}

# gpu_all FIELD: one line for each GPU.
gpu_all() {
  flock -s "$FAKE_NVML_STATE" grep -oE "$(gpu_pattern "$1")(null|\[?[0-9]+(,[0-9]+)?)" \
    "$FAKE_NVML_STATE" | sed 's/.*[^0-9a-z]//'
}

# gpu_get FIELD [GPU]: of GPU 0, unless one is named.
gpu_get() {
  gpu_all "$1" | sed -n "$((${2:-0} + 1))p"
}

# gpu_set FIELD VALUE [GPU]: on every GPU, unless one is named.
gpu_set() (
  which=g
  [ -z "${3-}" ] || which=$(($3 + 1))
  exec 9<"$FAKE_NVML_STATE"
  flock 9
  state=$(sed -E "s/($(gpu_pattern "$1"))(null|[0-9]+)/\1$2/$which" "$FAKE_NVML_STATE")
  echo "$state" >"$FAKE_NVML_STATE"
)

# gpu_clock_cap [GPU]: the top of the clock lock in MHz, or nothing without a lock.
gpu_clock_cap() {
  gpu_get locked_clocks_mhz "${1:-0}" | sed /null/d
}

# gpu_use MILLIJOULES: adds to the counter of each GPU that has one.
gpu_use() (
  gpu=0
  for count in $(gpu_all energy_mj); do
    [ "$count" = null ] || gpu_set energy_mj $((count + $1)) $gpu
    gpu=$((gpu + 1))
  done
)
