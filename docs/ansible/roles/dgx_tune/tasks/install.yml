---
- name: Install the package
  when: dgx_tune_deb | length > 0
  block:
    # It stays there, so that the next run has nothing to copy.
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ dgx_tune_deb }}"
        dest: /var/cache/dgx-tune.deb
        mode: "0644"
      register: dgx_tune_copy

    - name: Hand the package to apt
      ansible.builtin.apt:
        deb: /var/cache/dgx-tune.deb
      register: dgx_tune_apt
      when: not (ansible_check_mode and dgx_tune_copy is changed)

- name: Install the bare binary
  ansible.builtin.copy:
    src: "{{ dgx_tune_binary }}"
    dest: "{{ dgx_tune_program }}"
    mode: "0755"
  diff: false
  register: dgx_tune_bare
  when: dgx_tune_binary | length > 0

- name: Look for the program that check mode has not installed
  ansible.builtin.stat:
    path: "{{ dgx_tune_program }}"
    get_checksum: false
    get_mime: false
  register: dgx_tune_found
  when: ansible_check_mode and (dgx_tune_deb or dgx_tune_binary) | length > 0
