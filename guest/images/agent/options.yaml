# This preset's entry in the setting `presetOptions`.
minSize: medium # An agent installs, builds and tests projects.
