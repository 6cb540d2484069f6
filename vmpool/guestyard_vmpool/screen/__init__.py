"""A guest's screen, mouse and keyboard, over RFB (the protocol of VNC)."""
