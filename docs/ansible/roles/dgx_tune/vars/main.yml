---
dgx_tune_awaited: "{{ not dgx_tune_found.stat.exists | default(true) }}"
