"""Runs in the guest: a window that keeps its own record of what was done to it, in record.json."""

import json
import os
import tkinter

root = tkinter.Tk()
root.title("Recorder")
root.geometry("520x300+420+380")
box = tkinter.Text(root, background="#ffe066", font=("DejaVu Sans", 16))
box.pack(fill="both", expand=True)
# For double clicks: on a managed window, a slow window manager can make X11 merge them. See docs/desktop.md.
pad = tkinter.Toplevel(background="white")
pad.overrideredirect(True)
pad.geometry("100x100+880+100")
events = []


def save():
    with open("draft.json", "w") as file:
        json.dump({"text": box.get("1.0", "end-1c"), "events": events}, file)
    os.replace("draft.json", "record.json")
    root.after(200, save)


def note(kind):
    return lambda event: events.append([kind, event.num, event.x_root, event.y_root])


for widget in (box, pad):
    widget.bind("<ButtonPress>", note("down"))
    widget.bind("<ButtonRelease-1>", note("up"))
box.bind("<Control-Shift-F5>", lambda event: events.append(["ctrl+shift+f5"]))
root.wait_visibility()
root.update()
save()
root.mainloop()
