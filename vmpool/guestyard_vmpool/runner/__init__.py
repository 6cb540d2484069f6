"""The resident runner, which is zipped and copied into each guest. Standard library only, Python 3.8 up.

The host sends it requests over the link: see frames.py. It keeps its state in a folder named after its
version, such as /run/guestyard/v4, because a guest can outlive the version that started its first runner.

    hello          the runner's generation and version
    inbox/ANY      how the host asks for a link, where it cannot simply connect: see inbox.py
    outbox/ANY     the runner's half of a link that goes through files: see tunnel.py
    link           the socket on which a sandbox's file server passes links in
    claims/ID      made before a request runs, so that it runs once however often it is sent
    results/ID     outlives the runner, and is replaced whole as the request proceeds
    baselines/ANY  the project's files as they were restored or saved: see baselines.py
    restored       the name of the baseline that was restored, which happens once
    stopped        exists once the job is cancelled, after which no command runs and no file is written
    gitconfig      the defaults for git in commands

Long output is kept elsewhere, on the guest's disk: see kept_output.py.
"""
