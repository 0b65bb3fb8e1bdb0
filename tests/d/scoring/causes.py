"""Why a script is left out of the score. That is decided by its text, before it is run."""

import re

OTHER_PROVIDERS = "sdt|mib|vfs|nfsv[34]|smb|iscsi|fc|io:nfs"
APPLICATIONS = "mysql|postgresql|hotspot|javascript|php|perl|ruby|sh|tcl|http|ftp"
# What `pid$target` can name in any program.
C_LIBRARY = "|getaddrinfo|malloc|syslog|strlen"

# The first that fits is taken.
CAUSES = [
    ("it has a destructive action", r"\b(system|stop|raise)\s*\("),
    ("it names functions of another kernel", r"\bfbt:(\w+:|:[\w*]+:)"),
    ("it needs an NFS server", r'fi_fs == "nfs4"'),
    ("it uses a provider of another kernel", rf"(?<![\w-])({OTHER_PROVIDERS})\*?:[\w-]*:"),
    (
        "it reads another kernel's variables, structures or constants",
        r"(?m)^[^`\n]*`(?!hp_avenrun|utsname|architecture|platform|mpid|_pagesize|ncpus_online)"
        r"[a-z_]\w{3,}[^`\n]*$"
        r"|->(t_lwp|cpu_info)\b|\bMAP_INITDATA\b",
    ),
    ("it needs an application's static probes", rf"\b({APPLICATIONS})(\*|\$target)?:::"),
    ("it needs an application's functions", rf"\bpid\$target:[^:]*:(?!({C_LIBRARY}):)[\w*]+:"),
    ("it is not a whole script", r"#define[^\n]*,\n|\A\w+\["),
]


def cause(text):
    """Returns why the script is left out, or None if it counts."""
    code = re.sub(r"/\*.*?\*/|^\s*#( .*?)?$", "", text, flags=re.S | re.M)
    return next((name for name, pattern in CAUSES if re.search(pattern, code)), None)
