"""How a connection to Kafka is encrypted, and who it says that it is."""

import os
from typing import Any

from aiokafka.helpers import create_ssl_context

from unlearnd.client.kafka.oauth import token_provider
from unlearnd.schemas.config import KafkaConfig
from unlearnd.schemas.errors import ConfigError


def security_settings(config: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {"security_protocol": config.security_protocol}
    if config.security_protocol.endswith("SSL"):
        try:
            settings["ssl_context"] = create_ssl_context(
                cafile=config.ca_file,
                certfile=config.cert_file,
                keyfile=config.key_file,
                password=os.environ.get("UNLEARND_KAFKA_KEY_PASSWORD"),
            )
        except OSError as error:  # which an SSLError is too
            raise ConfigError(
                f"kafka: cannot load ca_file, cert_file or key_file: {error}"
            ) from None
    sasl = config.security_protocol.startswith("SASL")
    if sasl and config.sasl_mechanism == "OAUTHBEARER":
        settings |= {
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_provider": token_provider(config),
        }
    elif config.sasl_mechanism == "OAUTHBEARER" or config.oauth_token_url or config.aws_region:
        raise ConfigError(
            'kafka: tokens need sasl_mechanism = "OAUTHBEARER" and security_protocol = "SASL_SSL"'
        )
    elif sasl:
        password = os.environ.get("UNLEARND_KAFKA_PASSWORD")
        if not (config.sasl_plain_username and password):
            raise ConfigError("kafka: SASL needs sasl_plain_username and UNLEARND_KAFKA_PASSWORD")
        settings |= {
            "sasl_mechanism": config.sasl_mechanism,
            "sasl_plain_username": config.sasl_plain_username,
            "sasl_plain_password": password,
        }
    return settings
