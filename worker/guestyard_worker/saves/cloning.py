"""The command by which a guest clones its job's source into the empty project folder."""

from dataclasses import dataclass
from typing import Self

from guestyard.settings.fields import OperatingSystem
from guestyard.types.git_sources import TOKEN, USERNAME, origin_of
from guestyard.types.spec import JobSource, JobSpec

# The URL and the ref come in variables, so that no shell reads them as code. `checkout` finds a branch, a tag
# or a commit of the clone, and `fetch` any other, such as refs/pull/1/head.
_SCRIPTS: dict[OperatingSystem, str] = {
    "linux": """\
command -v git >/dev/null || { echo 'This image has no git.'; exit 127; }
git clone ${CLONE_REF:+--no-checkout} -c credential.helper= -c "$CLONE_LOGIN" -- "$CLONE_URL" . || exit
[ -z "$CLONE_REF" ] || git checkout --quiet "$CLONE_REF" -- 2>/dev/null ||
  { git fetch origin "$CLONE_REF" && git checkout --quiet --detach FETCH_HEAD; }
""",
    # As in a restored repository, git converts no line ends on the way out.
    "windows": """\
if (-not (Get-Command git -ErrorAction SilentlyContinue)) { 'This image has no git.'; exit 127 }
$options = 'credential.helper=', $env:CLONE_LOGIN, 'core.autocrlf=input', 'core.safecrlf=false',
    'core.longpaths=true' | ForEach-Object { '-c', $_ }
if ($env:CLONE_REF) { $options += '--no-checkout' }
git clone @options '--' $env:CLONE_URL .
if ($LASTEXITCODE -or -not $env:CLONE_REF) { exit $LASTEXITCODE }
git checkout --quiet $env:CLONE_REF '--' 2>$null
if (-not $LASTEXITCODE) { exit 0 }
git fetch origin $env:CLONE_REF
if (-not $LASTEXITCODE) { git checkout --quiet --detach FETCH_HEAD }
exit $LASTEXITCODE
""",
}
# It names the variable, so the token is in no file and no command line. Git runs it with sh, also on Windows.
_HELPER = (
    f"!f() {{ printenv {TOKEN} >/dev/null || return 0; printf username=; "
    f"printenv {USERNAME} || echo x-access-token; printf password=; printenv {TOKEN}; }}; f"
)


@dataclass(frozen=True)
class Clone:
    url: str
    ref: str
    has_token: bool

    @classmethod
    def of(cls, spec: JobSpec) -> Self:
        source = spec.source or JobSource()
        return cls(source.git or "", source.ref or "", TOKEN in spec.secret_names)

    @property
    def shown(self) -> str:
        return f"git clone {self.url} ." + (f" && git checkout {self.ref}" if self.ref else "")

    @property
    def advice(self) -> str:
        if self.has_token:
            return f"Check its URL and ref, and that {TOKEN} may read it."
        return f"Check its URL and ref. A private one needs the secret {TOKEN}."

    @property
    def variables(self) -> dict[str, str]:
        return {
            "CLONE_URL": self.url,
            "CLONE_REF": self.ref,
            # For that server alone, so a redirect to another gets no token.
            "CLONE_LOGIN": f"credential.{origin_of(self.url)}.helper={_HELPER}",
            "GIT_TERMINAL_PROMPT": "0",
        }

    @staticmethod
    def script(system: OperatingSystem) -> str:
        return _SCRIPTS[system]
