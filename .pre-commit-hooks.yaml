# Both download the released binary of the `rev` that you name, once.
- id: polexc-lint
  name: the ledger is valid
  description: Checks the ledger, the scope and polexc.yaml.
  entry: scripts/released lint
  language: script
  pass_filenames: false
  # The ledger's path is a setting, and a file that is deleted can break it too.
  always_run: true
- id: polexc-check
  name: images are pinned or exempt
  description: Renders the folders in `args` and says what admission would refuse.
  entry: scripts/released check
  language: script
  args: [.]
  # A changed file is not judged alone, because an overlay may set its tag.
  pass_filenames: false
  # Deleting a patch or a line can make an image float too, and pre-commit passes over deleted files.
  always_run: true
