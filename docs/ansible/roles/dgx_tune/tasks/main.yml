---
- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Say that check mode can go no further
  ansible.builtin.debug:
    msg: dgx-tune is not installed yet, so there is no preview of the tuning.
  when: dgx_tune_awaited

- name: Apply
  dgx_tune:
    command: apply
    program: "{{ dgx_tune_program }}"
    root: "{{ dgx_tune_root }}"
    profiles: "{{ dgx_tune_profiles }}"
    only: "{{ dgx_tune_only }}"
    skip: "{{ dgx_tune_skip }}"
    persist: "{{ dgx_tune_persist }}"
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
    strict: "{{ dgx_tune_strict }}"
    health: "{{ dgx_tune_health }}"
    may_await_restart: "{{ dgx_tune_state == 'applied' }}"
  register: dgx_tune_verify
  when:
    - dgx_tune_state in ['applied', 'verified'] and not dgx_tune_awaited
    - not (ansible_check_mode and dgx_tune_apply is changed)

- name: Roll back
  dgx_tune:
    command: rollback
    program: "{{ dgx_tune_program }}"
    root: "{{ dgx_tune_root }}"
    only: "{{ dgx_tune_only }}"
    force: "{{ dgx_tune_force }}"
  register: dgx_tune_rollback
  when: dgx_tune_state == 'rolled_back' and not dgx_tune_awaited
