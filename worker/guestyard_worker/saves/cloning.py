"""The command by which a guest clones its job's source into the empty project folder."""

from dataclasses import dataclass
from typing import Self

from guestyard.settings.fields import OperatingSystem
from guestyard.types.git_sources import TOKEN, USERNAME, origin_of
from guestyard.types.spec import JobSource, JobSpec

_NO_GIT = "There is no git on the PATH."
_NO_DEFAULT = "The repository has no default branch, so give a ref."
_NO_SUBMODULES = "Not every submodule could be cloned, so the job goes on without any."
# The URL and the ref come in variables, so that no shell reads them as code. `checkout` finds a branch, a tag
# or a commit of the clone, and `fetch` any other, such as refs/pull/1/head.
_SCRIPTS: dict[OperatingSystem, str] = {
    "linux": f"""\
command -v git >/dev/null || {{ echo '{_NO_GIT}'; exit 127; }}
ref=$GUESTYARD_REF
set -- -c credential.helper= -c "$GUESTYARD_LOGIN"
git clone "$@" ${{ref:+--no-checkout}} -- "$GUESTYARD_REPOSITORY" . || exit
if [ -n "$ref" ]; then
  git checkout --quiet "$ref" -- 2>/dev/null ||
    {{ git fetch origin "$ref" && git checkout --quiet --detach FETCH_HEAD; }} || exit
elif [ -z "$(git rev-parse -q --verify HEAD)" ] && [ -n "$(git branch -r)" ]; then
  echo '{_NO_DEFAULT}'; exit 1
fi
[ -f .gitmodules ] || exit 0
git "$@" -c "$GUESTYARD_WITHOUT_SSH" submodule update --init --recursive ||
  {{ git submodule --quiet deinit --all --force; echo '{_NO_SUBMODULES}'; }}
""",
    # As in a restored repository, git converts no line ends on the way out.
    "windows": f"""\
if (-not (Get-Command git -ErrorAction SilentlyContinue)) {{ '{_NO_GIT}'; exit 127 }}
$ref = $env:GUESTYARD_REF
$options = 'credential.helper=', $env:GUESTYARD_LOGIN, 'core.autocrlf=input', 'core.safecrlf=false',
    'core.longpaths=true' | ForEach-Object {{ '-c', $_ }}
$checkout = @(if ($ref) {{ '--no-checkout' }})
git clone @options @checkout '--' $env:GUESTYARD_REPOSITORY .
if ($LASTEXITCODE) {{ exit $LASTEXITCODE }}
if ($ref) {{
    git checkout --quiet $ref '--' 2>$null
    if ($LASTEXITCODE) {{
        git fetch origin $ref
        if (-not $LASTEXITCODE) {{ git checkout --quiet --detach FETCH_HEAD }}
        if ($LASTEXITCODE) {{ exit $LASTEXITCODE }}
    }}
}} elseif (-not (git rev-parse -q --verify HEAD) -and (git branch -r)) {{ '{_NO_DEFAULT}'; exit 1 }}
if (-not (Test-Path .gitmodules)) {{ exit 0 }}
git @options -c $env:GUESTYARD_WITHOUT_SSH submodule update --init --recursive
if ($LASTEXITCODE) {{ git submodule --quiet deinit --all --force; '{_NO_SUBMODULES}' }}
exit 0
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
        origin = origin_of(self.url)
        return {
            "GUESTYARD_REPOSITORY": self.url,
            "GUESTYARD_REF": self.ref,
            # For that server alone, so a redirect to another gets no token.
            "GUESTYARD_LOGIN": f"credential.{origin}.helper={_HELPER}",
            # A guest has no SSH key, so submodules on the same server are fetched like the repository.
            "GUESTYARD_WITHOUT_SSH": f"url.{origin}/.insteadOf=git@{origin.split('/')[2].partition(':')[0]}:",
            "GIT_TERMINAL_PROMPT": "0",
        }

    @staticmethod
    def script(system: OperatingSystem) -> str:
        return _SCRIPTS[system]
