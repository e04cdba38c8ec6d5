- id: sluice-check
  name: sluice check
  description: Report patches that match nothing, and other surprises. It finds the clusters, unless args names their folders.
  entry: sluice check
  language: golang
  pass_filenames: false
  always_run: true # a deleted file, or any input of a generator, can change a render
- id: sluice-check-installed
  name: sluice check
  description: The same, with the sluice on PATH in place of a build.
  entry: sluice check
  language: system
  pass_filenames: false
  always_run: true
