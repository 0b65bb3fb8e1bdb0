//! The DaemonSet's container under containerd. The test does the kubelet's part, by the manifest.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::symlink;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use super::{TWO_CAPABILITIES, sh};
use crate::harness::*;

/// The kubelet's folder for the ConfigMap.
const CONFIG: &str = "/run/config";
const PID_FILE: &str = "/run/container.pid";
/// What `ctr` grants unless it is told otherwise. It has no word for all of them.
const USUAL_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list")).iter()
}

/// Writes the ConfigMap as the kubelet does: into a new folder, to which it then turns a link.
fn publish(version: u32, config: &str) {
    fs::create_dir_all(format!("{CONFIG}/..{version}")).unwrap();
    fs::write(format!("{CONFIG}/..{version}/tracer.toml"), config).unwrap();
    symlink(format!("..{version}"), format!("{CONFIG}/..data_tmp")).unwrap();
    fs::rename(format!("{CONFIG}/..data_tmp"), format!("{CONFIG}/..data")).unwrap();
    if version == 1 {
        symlink("..data/tracer.toml", format!("{CONFIG}/tracer.toml")).unwrap();
    }
}

/// Returns the option of `ctr run` for one of a container's `volumeMounts`, and makes its source.
fn mount_option(pod: &Value, mount: &Value) -> String {
    let volume = list(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
    let source = volume.get("hostPath").map_or(CONFIG, |host| text(&host["path"]));
    fs::create_dir_all(source).unwrap();
    let access = if mount["readOnly"] == true { "ro" } else { "rw" };
    format!(
        "--mount=type=bind,src={source},dst={},options=rbind:{access}",
        text(&mount["mountPath"])
    )
}

/// Returns the command that runs a pod's container, with namespaces of its own as in Kubernetes.
fn run_container(pod: &Value) -> Command {
    let container = &pod["containers"][0];
    let security = &container["securityContext"];
    // The guest's root is an initramfs, from which nothing can pivot.
    let mut run = command("ctr", "run --rm --rootfs --no-pivot --with-ns=cgroup:");
    run.arg(format!("--cgroup=/kubepods/{}", "cd".repeat(32))).args(["--pid-file", PID_FILE]);
    let switches = [
        ("--with-ns=pid:/proc/1/ns/pid", pod["hostPID"] == true),
        ("--read-only", security["readOnlyRootFilesystem"] == true),
        ("--seccomp", security["seccompProfile"]["type"] == "RuntimeDefault"),
        ("--allow-new-privs", security["allowPrivilegeEscalation"] != false),
    ];
    run.args(switches.into_iter().filter_map(|(option, is_on)| is_on.then_some(option)));
    assert_eq!(security["capabilities"]["drop"][0], "ALL");
    run.args(USUAL_CAPABILITIES.split(' ').map(|name| format!("--cap-drop=CAP_{name}")));
    let added = list(&security["capabilities"]["add"]);
    run.args(added.map(|name| format!("--cap-add=CAP_{}", text(name))));
    let limit = text(&container["resources"]["limits"]["memory"]).strip_suffix("Gi").unwrap();
    run.arg(format!("--memory-limit={}", limit.parse::<u64>().unwrap() << 30));
    run.args(list(&container["volumeMounts"]).map(|mount| mount_option(pod, mount)));
    run.args(["/container/image", "tracer"]);
    run.args(list(&container["command"]).chain(list(&container["args"])).map(text));
    run
}

/// Starts a service in a cgroup that the kubelet has named `shop/web-0/nginx`.
fn start_neighbour() -> Process {
    let id = "ab".repeat(32);
    symlink("/var/log/pods/gone", format!("/var/log/containers/web-0_shop_nginx-{id}.log"))
        .unwrap();
    let cgroup = format!("/sys/fs/cgroup/kubepods/{id}");
    fs::create_dir(&cgroup).unwrap();
    let script = format!("echo 0 >{cgroup}/cgroup.procs; cd /tmp; exec $WORKLOAD serve 8000");
    let mut service = Process::start(&mut shell("", &script));
    service.prints("ready");
    service
}

#[test]
#[ignore = "runs in a guest"]
fn systemd_only_the_daemonsets_container_sees_its_neighbours_and_follows_its_configmap() {
    needs_guest!();
    let manifest = fs::read_to_string("/container/manifest.json").unwrap();
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    let object = |kind: &str| list(&manifest).find(|object| object["kind"] == kind).unwrap();
    let pod = &object("DaemonSet")["spec"]["template"]["spec"];
    assert_eq!(pod["priorityClassName"], object("PriorityClass")["metadata"]["name"]);
    let config = text(&object("ConfigMap")["data"]["tracer.toml"]);
    publish(1, config);

    let mut containerd = Process::start(&mut command("containerd", ""));
    containerd.says("successfully booted");
    let mut daemon = Process::start(&mut run_container(pod));
    daemon.says("serving");
    let pid = fs::read_to_string(PID_FILE).unwrap();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    assert!(status.contains(TWO_CAPABILITIES) && status.contains("Seccomp:\t2"), "{status}");

    let _neighbour = start_neighbour();
    finish(&mut command("curl", "-sf http://127.0.0.1:8000/plain")).success();
    // The guest has no network between pods, so the scrapes come from inside the container's.
    let network = File::open(format!("/proc/{pid}/ns/net")).unwrap();
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    let container = &pod["containers"][0];
    let address = format!("127.0.0.1:{}", container["ports"][0]["containerPort"]);
    get(&address, text(&container["livenessProbe"]["httpGet"]["path"]), "").text(200);
    eventually("the neighbour's request", || {
        Metrics::scrape(&address).sum("requests_total", &["shop/web-0/nginx"]) == 1.0
    });

    let before = Metrics::scrape(&address);
    publish(2, &format!("{config}wakeup_threshold = '1s'\n"));
    daemon.says("reloaded");
    Metrics::scrape(&address).after(&before);

    sh("ctr task kill tracer");
    daemon.finish().success();
    let history = finish(&mut tracer("history --group shop/web-0/nginx")).success().stdout;
    assert!(history.contains("workload"), "{history}");
}
