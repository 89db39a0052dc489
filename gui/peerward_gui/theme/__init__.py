"""How the window looks: colours, spacing, type and icons, light and dark."""
