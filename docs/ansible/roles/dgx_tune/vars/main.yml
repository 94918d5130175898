---
dgx_tune_file_contents: "{{ lookup('dgx_tune_files', *dgx_tune_file_list) }}"
# As for any list among a module's options, one item can be given bare.
dgx_tune_file_list: "{{ [dgx_tune_profile_files] | flatten }}"
# What check mode has not put on the node.
dgx_tune_awaited: "{{ not dgx_tune_found.stat.exists | default(true) }}"
dgx_tune_files_awaited: "{{ ansible_check_mode and dgx_tune_shipped is changed }}"
