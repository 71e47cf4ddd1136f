"""Kafka with TLS, SCRAM and ACLs, and Redis with TLS and a password: real servers, set up as a bank would."""

import subprocess
from dataclasses import replace

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import create_topics
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.recipes import kafka_recipe, redis_recipe
from dubio.infra.settings import Settings

PASSWORD = "s3cret = with spaces #@/"
DECISIONS = "decisions.approved decisions.declined decisions.review"
ACLS = {  # the table of docs/how-to/secure-connections.md
    "scorer": [
        ("TOPIC", "READ", "transactions dead-letters scored models"),
        ("TOPIC", "WRITE", f"{DECISIONS} dead-letters scored models"),
        ("TOPIC", "DESCRIBE", "labels"),  # for `dubio doctor` alone
        ("GROUP", "READ", "dubio-scorer"),
        ("GROUP", "DESCRIBE", "dubio-models dubio-reader"),
        ("TRANSACTIONAL_ID", "WRITE", "dubio-scorer-*"),
    ],
    "serve": [
        ("TOPIC", "READ", "models"),
        ("TOPIC", "WRITE", "transactions models"),
        ("TOPIC", "DESCRIBE", f"{DECISIONS} dead-letters scored"),
        ("GROUP", "DESCRIBE", "dubio-scorer dubio-models dubio-reader"),
    ],
    "feedback": [
        ("TOPIC", "READ", f"scored labels {DECISIONS} dead-letters models"),
        ("TOPIC", "WRITE", "decisions.approved decisions.declined labels dead-letters models"),
        ("GROUP", "READ", "dubio-*"),
        ("TRANSACTIONAL_ID", "WRITE", "dubio-*"),
    ],
    "console": [
        ("TOPIC", "READ", "models"),
        ("TOPIC", "WRITE", "models"),
        ("GROUP", "DESCRIBE", "dubio-models dubio-reader"),
    ],
    "payments": [
        ("TOPIC", "WRITE", "transactions labels"),
        ("TOPIC", "READ", DECISIONS),
        ("GROUP", "READ", "reader"),
    ],
}


class Secured:
    """Each server also listens where it shows a certificate for another host."""

    def __init__(self, folder):
        self.folder = folder
        self.oauth, *ports = free_ports(7)
        self.plain, self.tls, self.misnamed, self.controller, self.redis, self.misnamed_redis = ports
        self._certify("authority")
        self._certify("stranger")
        self._certify("server", f"IP:{LOOPBACK}")
        self._certify("misnamed", "DNS:elsewhere.invalid")
        (folder / "password").write_text(PASSWORD + "\n")
        (folder / "wrong").write_text("s3cret, but wrong\n")
        (folder / "kafka.properties").write_text(
            f"security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\nssl.ca.location={folder}/authority.crt\n"
        )
        self.administrator = Settings(bootstrap=f"{LOOPBACK}:{self.plain}")

    def user(self, name, *more):
        return Settings(
            bootstrap=f"{LOOPBACK}:{self.tls}",
            kafka=(f"sasl.username={name}", *more),
            kafka_config=self.folder / "kafka.properties",
            kafka_password_file=self.folder / "password",
            redis=self.redis_url(self.redis),
            redis_password_file=self.folder / "password",
            home=self.folder / "home",
        )

    def redis_url(self, port, authority="authority"):
        return f"rediss://{LOOPBACK}:{port}?ssl_ca_certs={self.folder}/{authority}.crt"

    def recipes(self):
        ports = {
            "PLAIN": self.plain,
            "TLS": self.tls,
            "MISNAMED": self.misnamed,
            "OAUTH": self.oauth,
            "CONTROLLER": self.controller,
        }
        listeners = ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in ports.items())
        overrides = {
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "PLAIN:PLAINTEXT,TLS:SASL_SSL,MISNAMED:SSL,OAUTH:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "inter.broker.listener.name": "PLAIN",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.tls.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.oauth.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "server.pem",
            "listener.name.misnamed.ssl.keystore.location": self.folder / "misnamed.pem",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        yield kafka_recipe(
            self.folder / "kafka", self.plain, self.controller, in_container=False, overrides=overrides
        )
        for name, port in {"server": self.redis, "misnamed": self.misnamed_redis}.items():
            recipe, pem = redis_recipe(self.folder / name, 0, in_container=False), f"{self.folder}/{name}.pem"
            tls = ["--tls-port", str(port), "--tls-cert-file", pem, "--tls-key-file", pem]
            yield replace(
                recipe, command=[*recipe.command, *tls, "--tls-auth-clients", "no", "--requirepass", PASSWORD]
            )

    def enrol(self):
        admin, scram = (
            clients.admin(self.administrator),
            ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096),
        )
        users = [UserScramCredentialUpsertion(user, scram, PASSWORD.encode()) for user in ACLS]
        grants = [
            AclBinding(
                ResourceType[kind],
                name.removesuffix("*"),
                ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for user, rows in ACLS.items()
            for kind, operation, names in rows
            for name in names.split()
        ]
        for answer in (
            *admin.alter_user_scram_credentials(users).values(),
            *admin.create_acls(grants).values(),
        ):
            answer.result()
        create_topics(self.administrator, 1)  # which a broker learns of after the users and ACLs

    def _certify(self, name, host=None):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt"
        if host:
            command += f" -CA authority.crt -CAkey authority.key -addext subjectAltName={host}"
            command += " -addext basicConstraints=CA:FALSE"
        else:
            command += " -addext keyUsage=keyCertSign"
        subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
        parts = [(self.folder / f"{name}.{kind}").read_text() for kind in ("key", "crt")]
        (self.folder / f"{name}.pem").write_text("".join(parts))
