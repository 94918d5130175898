# login_sees VALUE NAME [VARIABLE=VALUE..]: in a login shell of each kind, started with those.
login_sees() {
  local shell seen
  for shell in bash dash; do
    seen=$(as_nobody env -i "${@:3}" $shell -lc "printenv $2 || echo unset")
    [[ $seen == "$1" ]] || fail "$shell has $2='$seen', expected '$1'"
  done
}

test_login_shell_yields_to_the_user() {
  expect 0 dgx-tune apply -p "$EVERYTHING" --only env
  login_sees expandable_segments:True PYTORCH_CUDA_ALLOC_CONF
  login_sees mine PYTORCH_CUDA_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF=mine
  login_sees unset PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF=mine
  login_sees unset NCCL_DEBUG
  login_sees unset NCCL_PXN_DISABLE
  rolls_back_exactly
}

# shellcheck disable=SC2016 # the point is that nothing expands it
test_a_value_stays_text() {
  profile '[env]' 'GREETING = "it'\''s $(id) `id` $HOME"'
  expect 0 dgx-tune apply -p ./p.toml
  login_sees 'it'\''s $(id) `id` $HOME' GREETING
}
