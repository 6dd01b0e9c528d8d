// Has Firefox run boxwright.cfg with its own privileges.
pref("general.config.filename", "boxwright.cfg");
pref("general.config.obscure_value", 0);
pref("general.config.sandbox_enabled", false);
