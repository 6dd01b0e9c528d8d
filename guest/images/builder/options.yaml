# This preset's entry in the setting `presetOptions`.
{}
