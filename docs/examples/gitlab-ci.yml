# .gitlab-ci.yml, for a runner that is set up as in gitlab-runner.toml.
# It checks the profile that is active on the host, and fails on a runner that lacks the mounts.
train:
  image: ubuntu:24.04
  tags: [gpu]
  # In the job itself, since a job of its own could go to another runner.
  before_script:
    - dgx-tune verify --host-mounts /host --format junit --output dgx-tune.xml
  script:
    - ./train.sh
  artifacts:
    when: always
    reports:
      junit: dgx-tune.xml
