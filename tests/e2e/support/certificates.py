"""Certificates made by the openssl command."""
import subprocess


def issue(folder, name, hosts=None, issuer=None):
    """Writes NAME.pem and NAME.key. With no `issuer` it signs itself, and can be one."""
    flags = ["-addext", f"subjectAltName={hosts}"] if hosts else []
    if issuer:
        flags += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key",
                  "-addext", "basicConstraints=CA:FALSE"]
    else:
        # Since 3.13, Python trusts no issuer that leaves this out.
        flags += ["-addext", "keyUsage=keyCertSign,digitalSignature,keyEncipherment"]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2",
                    "-subj", f"/CN={name}", "-out", f"{name}.pem", "-keyout", f"{name}.key",
                    *flags],
                   cwd=folder, check=True, capture_output=True)
