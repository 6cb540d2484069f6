"""The resident runner, which is zipped and copied into each guest. Standard library only, Python 3.8 up.

It keeps its state in one folder, which the host reads and writes through the provider's channel:

    hello          the runner's generation and version
    inbox/ANY      a request. Each delivery is a new file, so a half-written one spoils nothing
    baselines/ANY  the project's files as they were restored or saved: see baselines.py
    restored       the name of the baseline that was restored, which happens once
    claims/ID      made before a request runs, so that it runs once however often it is delivered
    parts/ANY.N    pieces of a request or a file that is too large for one call
    results/ID     replaced whole as the request proceeds
    stopped        exists once the job is cancelled, after which no command runs and no file is written
    gitconfig      the defaults for git in commands
    vN/            the folder of a second runner, of version N, if this one is of another version
"""
