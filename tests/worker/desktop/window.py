"""Runs in the guest: a window that keeps its own record of what was done to it, in record.json."""

import json
import os
import tkinter

root = tkinter.Tk()
root.title("Recorder")
root.geometry("520x300+420+380")
box = tkinter.Text(root, background="#ffe066", font=("DejaVu Sans", 16))
box.pack(fill="both", expand=True)
events = []


def save():
    with open("draft.json", "w") as file:
        json.dump({"text": box.get("1.0", "end-1c"), "events": events}, file)
    os.replace("draft.json", "record.json")
    root.after(200, save)


def note(kind):
    return lambda event: events.append([kind, event.num, event.x_root, event.y_root])


box.bind("<ButtonPress>", note("down"))
box.bind("<ButtonRelease-1>", note("up"))
box.bind("<Control-Shift-F5>", lambda event: events.append(["ctrl+shift+f5"]))
root.wait_visibility()
root.update()
save()
root.mainloop()
