"""What the model was sent."""

import base64


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def images(request):
    parts = [part for m in request["messages"] if isinstance(m["content"], list) for part in m["content"]]
    return [
        base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in parts if "image_url" in part
    ]
