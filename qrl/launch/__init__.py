"""From the words of a command to its jobs, through Hydra.

A price goes from cli/app.py to `launch.launch`, which has Hydra compose a config and call
`task.Task` with it. The task checks the config, and runs it as a `runs.job.Job`.

    arguments.py        splits the words into flags, overrides and folders
    session.py          composes configs and starts jobs, with Hydra's callbacks
    hydra_internals.py  all that needs Hydra's private modules
    implied.py          the options that follow from the others, such as the default agent
    requests.py         a composed config as plain values, laid over the saved run if there is one
    inputs.py           reads the files that those values name, and checks them
    sweeps.py           many jobs under a launcher; resuming.py runs those that are left
    compare.py          one table and one page for many results
"""
