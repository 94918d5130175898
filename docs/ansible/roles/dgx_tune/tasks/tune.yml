---
- name: Apply
  dgx_tune:
    command: apply
    program: "{{ dgx_tune_program }}"
    root: "{{ dgx_tune_root }}"
    profiles: "{{ dgx_tune_profiles }}"
    only: "{{ dgx_tune_only }}"
    skip: "{{ dgx_tune_skip }}"
    persist: "{{ omit if dgx_tune_persist is none else dgx_tune_persist }}"
    wait: "{{ dgx_tune_wait }}"
    files: "{{ dgx_tune_file_contents if dgx_tune_files_awaited else {} }}"
  register: dgx_tune_apply
  when: dgx_tune_state == 'applied' and not dgx_tune_awaited

- name: Verify
  dgx_tune:
    command: verify
    program: "{{ dgx_tune_program }}"
    root: "{{ dgx_tune_root }}"
    profiles: "{{ dgx_tune_profiles }}"
    only: "{{ dgx_tune_only }}"
    skip: "{{ dgx_tune_skip }}"
    skip_checks: "{{ dgx_tune_skip_checks }}"
    strict: "{{ dgx_tune_strict }}"
    health: "{{ dgx_tune_health }}"
    may_await_restart: "{{ dgx_tune_state == 'applied' }}"
  register: dgx_tune_verify
  when:
    - dgx_tune_state in ['applied', 'verified'] and not dgx_tune_awaited
    - not (ansible_check_mode and dgx_tune_apply is changed)
    - not dgx_tune_files_awaited

- name: Roll back
  dgx_tune:
    command: rollback
    program: "{{ dgx_tune_program }}"
    root: "{{ dgx_tune_root }}"
    only: "{{ dgx_tune_only }}"
    force: "{{ dgx_tune_force }}"
    wait: "{{ dgx_tune_wait }}"
  register: dgx_tune_rollback
  when: dgx_tune_state == 'rolled_back' and not dgx_tune_awaited
