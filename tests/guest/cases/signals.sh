# After the fault the machine is as it was or fully tuned, and the journal knows which.
undone_or_finished() {
  if [[ $(<"$MIDWAY") == 7 ]]; then
    everything_is_tuned
    expect 0 dgx-tune verify
    does_not_say 'was interrupted'
    rolls_back_exactly
  else
    unchanged
  fi
}

test_ctrl_c_sigterm_and_hangup() {
  local signal
  for signal in INT TERM HUP; do
    expect '0|1|2|129|130|143' signal_midway $signal dgx-tune apply -p "$EVERYTHING"
    undone_or_finished
  done
}

test_closed_or_full_output() {
  local redirection
  # A pipe whose reader has gone, with no race: open both ends, then close the reader.
  mkfifo pipe
  for redirection in '>&- 2>&-' '>/dev/full' '3<>pipe >pipe 3<&-' '3<>pipe >pipe 2>&1 3<&-'; do
    expect '0|1|2|141' bash -c "exec dgx-tune apply -v -p $EVERYTHING $redirection"
    undone_or_finished
  done
}

test_closed_terminal() {
  mkdir -p /dev/pts
  mount -t devpts devpts /dev/pts
  expect '0|1|2' python3 -ISc '
import os, sys
master, terminal = os.openpty()
os.close(master)
for stream in (0, 1, 2):
    os.dup2(terminal, stream)
os.execvp(sys.argv[1], sys.argv[1:])' dgx-tune apply -v -p "$EVERYTHING"
  does_not_say traceback
  undone_or_finished
}

test_every_command_tells_of_a_killed_run() {
  local command
  expect 137 signal_midway KILL dgx-tune apply -p "$EVERYTHING"
  for command in status plan verify apply; do
    expect '0|1' dgx-tune $command
    says interrupted
  done
  everything_is_tuned
  rolls_back_exactly
}

test_two_runs_at_once() {
  signal_midway STOP dgx-tune apply -p "$EVERYTHING" >first 2>&1 &
  local holder=$!
  # shellcheck disable=SC2064 # the variable is gone by the time the trap runs
  trap "kill -KILL $holder 2>/dev/null || true" EXIT
  eventually grep -qx 7 "$MIDWAY"
  expect 2 dgx-tune apply -p generic
  says "[^0-9]${holder}[^0-9]"
  expect 2 dgx-tune rollback
  says "[^0-9]${holder}[^0-9]"
  kill -CONT $holder
  wait $holder
  everything_is_tuned
  rolls_back_exactly
}
