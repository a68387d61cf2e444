"""Git, with the settings that every test needs."""

import subprocess

GIT_SETTINGS = {
    "user.name": "Test",
    "user.email": "test@example.com",
    "maintenance.auto": "false",  # it goes on in the background, with a lock file
    "init.defaultBranch": "main",
}
GIT_ENV = {"GIT_CONFIG_COUNT": str(len(GIT_SETTINGS))}
for number, (key, value) in enumerate(GIT_SETTINGS.items()):
    GIT_ENV |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}


def git(folder, *words):
    """Run it in the folder, and return what it printed."""
    options = [word for key, value in GIT_SETTINGS.items() for word in ("-c", f"{key}={value}")]
    done = subprocess.run(["git", *options, *words], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode(errors="replace")


def commit_all(folder, message="Start"):
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-q", "--allow-empty", "-m", message]):
        git(folder, *words)
