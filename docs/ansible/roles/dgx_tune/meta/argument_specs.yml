---
argument_specs:
  main:
    short_description: Install dgx-tune, then apply, verify or roll back
    options:
      dgx_tune_state:
        description: What to do once the program is there. C(applied) also verifies.
        choices: [installed, applied, verified, rolled_back]
      dgx_tune_deb:
        description: A package on the controller to install.
      dgx_tune_binary:
        description: A bare binary on the controller to install, in place of a package.
      dgx_tune_program:
        description: The program's path on the node.
      dgx_tune_profile_files:
        description: Profile files on the controller, or folders of them, to check and install.
        type: list
        elements: str
      dgx_tune_profiles:
        description: >-
          Names, or paths on the node, layered left to right.
          Empty means the active one, or C(auto) on a node that has none.
        type: list
        elements: str
      dgx_tune_only:
        description: Only these tuners or settings.
        type: list
        elements: str
      dgx_tune_skip:
        description: Apply and verify leave these tuners or settings out.
        type: list
        elements: str
      dgx_tune_skip_checks:
        description: Verify leaves these health checks, or families of them, out.
        type: list
        elements: str
      dgx_tune_persist:
        description: >-
          Whether the profile is applied again at each boot. Null leaves that as it is.
        type: bool
      dgx_tune_wait:
        description: How many seconds apply and rollback wait for another run to end.
        type: int
      dgx_tune_strict:
        description: Verify also fails on what is unsupported or unverifiable.
        type: bool
      dgx_tune_health:
        description: Verify also runs the checks of doctor.
        type: bool
      dgx_tune_force:
        description: Rollback also overwrites what someone else has changed since.
        type: bool
      dgx_tune_root:
        description: A directory tree to work on in place of /, such as an image.
