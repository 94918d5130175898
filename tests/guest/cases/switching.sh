test_a_new_profile_releases_what_the_old_one_held() {
  profile '[sysctl]' 'vm.swappiness = 20'
  expect 0 dgx-tune apply -p ./p.toml
  snapshot >small
  expect 0 dgx-tune apply -p "$EVERYTHING"
  everything_is_tuned
  expect 0 dgx-tune apply -p ./p.toml
  unchanged small
  expect 0 dgx-tune rollback --last
  everything_is_tuned
  rolls_back_exactly
}

test_a_floor_never_lowers() {
  put 4000000 vm.max_map_count
  expect 0 dgx-tune apply -p dgx-spark
  holds 4000000 vm.max_map_count
}
