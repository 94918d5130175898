---
# The reports above cover only what their own commands were asked about.
- name: Ask whether anything awaits a reboot
  dgx_tune_reboot:
    program: "{{ dgx_tune_program }}"
    root: "{{ dgx_tune_root }}"
  register: dgx_tune_reboot
  when: not dgx_tune_awaited

- name: Tell the play whether a reboot is required
  ansible.builtin.set_fact:
    dgx_tune_reboot_required: >-
      {{ dgx_tune_said if dgx_tune_is_whole_preview
         else dgx_tune_said or dgx_tune_reboot.required | default(false) }}
  vars:
    dgx_tune_change: >-
      {{ dgx_tune_apply if dgx_tune_state == 'applied'
         else dgx_tune_rollback if dgx_tune_state == 'rolled_back' else {} }}
    dgx_tune_said: "{{ dgx_tune_change.report.reboot_required | default(false) }}"
    # What awaits a reboot now may be just what the previewed change would undo.
    dgx_tune_is_whole_preview: >-
      {{ ansible_check_mode and dgx_tune_change.changed | default(false)
         and not dgx_tune_only and not (dgx_tune_skip and dgx_tune_state == 'applied') }}
