---
- name: Tune the GPU nodes
  hosts: gpu_nodes
  become: true
  roles:
    - dgx_tune
