---
# meta/argument_specs.yml describes each variable.
dgx_tune_state: applied
dgx_tune_deb: ""
dgx_tune_binary: ""
dgx_tune_program: "{{ '/usr/local/bin/dgx-tune' if dgx_tune_binary else '/usr/bin/dgx-tune' }}"
dgx_tune_profile_files: []
dgx_tune_profiles: []
dgx_tune_only: []
dgx_tune_skip: []
dgx_tune_skip_checks: []
dgx_tune_persist: true
dgx_tune_wait: 60
dgx_tune_strict: false
dgx_tune_health: false
dgx_tune_force: false
dgx_tune_root: ""
