---
- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Say that check mode can go no further
  ansible.builtin.debug:
    msg: dgx-tune is not installed yet, so there is no preview of the tuning.
  when: dgx_tune_awaited

- name: Tune
  block:
    - name: Ship the profile files
      dgx_tune_profiles:
        program: "{{ dgx_tune_program }}"
        root: "{{ dgx_tune_root }}"
        files: "{{ dgx_tune_file_contents }}"
        only_compare: "{{ dgx_tune_state == 'verified' }}"
        awaits_install: "{{ dgx_tune_copy is changed or dgx_tune_apt is changed or dgx_tune_bare is changed }}"
      register: dgx_tune_shipped
      when: dgx_tune_profile_files | length > 0 and dgx_tune_state != 'rolled_back'

    - name: Apply, verify or roll back
      ansible.builtin.import_tasks: tune.yml
  # A play that rescues a failed verify needs the fact most of all.
  always:
    - name: Find out whether a reboot is required
      ansible.builtin.import_tasks: reboot.yml
