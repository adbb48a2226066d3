//! The kubeconfig fields and proxy variables that kubectl supports.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::support::{control_plane::ControlPlane, process::CommandOutput};

fn scan_with_kubeconfig(
    plane: &ControlPlane,
    variables: &str,
    edit: impl Fn(&mut Value, &mut Value),
) -> CommandOutput {
    let mut config: Value = serde_json::from_str(&plane.read("kubeconfig")).unwrap();
    let mut cluster = config["clusters"][0]["cluster"].take();
    edit(&mut cluster, &mut config["users"][0]["user"]);
    config["clusters"][0]["cluster"] = cluster;
    plane.write("edited", config.to_string());
    plane.run_shell(&format!("{variables} polexc scan --kubeconfig edited"))
}

/// Starts a SOCKS5 proxy that connects every client to `server`, regardless of the requested address.
fn start_socks5_proxy(server: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                assert!(client.read(&mut [0; 300]).unwrap() > 0);
                client.write_all(reply).unwrap();
            }
            let upstream = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let mut from = from.try_clone().unwrap();
                let mut to = to.try_clone().unwrap();
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    format!("socks5://{address}")
}

#[test]
#[ignore = "needs a control plane"]
fn oidc_auth_provider_is_supported() {
    let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":4102444800}"#);
    let id_token = format!("e30.{claims}.c2ln");
    let mut plane = ControlPlane::start();
    plane.write(
        "tokens.csv",
        format!(
            "{}{id_token},oidc,oidc,system:masters\n",
            plane.read("tokens.csv")
        ),
    );
    plane.kill_apiserver();
    plane.start_apiserver();
    scan_with_kubeconfig(&plane, "", |_, user| {
        *user = json!({"auth-provider": {"name": "oidc", "config": {"id-token": id_token}}});
    })
    .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn trailing_comma_in_no_proxy_bypasses_the_proxy() {
    let plane = ControlPlane::acquire();
    scan_with_kubeconfig(
        &plane,
        "HTTPS_PROXY=127.0.0.1:1 NO_PROXY=a.example,",
        |_, _| {},
    )
    .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn token_file_is_supported() {
    let plane = ControlPlane::acquire();
    plane.write("token", "admin\n");
    scan_with_kubeconfig(&plane, "", |_, user| *user = json!({"tokenFile": "token"}))
        .assert_success();
}

#[test]
#[ignore = "needs a control plane"]
fn exec_plugin_is_run_and_named_if_missing() {
    let plane = ControlPlane::acquire();
    let api_version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": "admin"}});
    let scan_with_plugin = |command| {
        let exec = json!({"apiVersion": api_version, "command": command, "args": [credential.to_string()]});
        scan_with_kubeconfig(&plane, "", |_, user| {
            *user = json!({"token": "", "exec": exec})
        })
    };
    scan_with_plugin("echo").assert_success();
    scan_with_plugin("no-such-plugin")
        .assert_exit_code(2)
        .assert_stderr_contains(&["exec plugin \"no-such-plugin\""]);
}

#[test]
#[ignore = "needs a control plane"]
fn socks5_proxy_url_is_supported() {
    let plane = ControlPlane::acquire();
    let proxy = start_socks5_proxy(plane.api.base_url.replace("https://", ""));
    scan_with_kubeconfig(&plane, "", |cluster, _| {
        cluster["server"] = json!("https://localhost:1");
        cluster["proxy-url"] = json!(proxy);
    })
    .assert_success();
}
