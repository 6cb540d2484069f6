from ops.reference import commands, settings

for page in (commands, settings):
    page.FILE.write_text(page.current())
