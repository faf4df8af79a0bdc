import pytest

from unlearnd.streams.app import Agents


@pytest.mark.parametrize("prefix", ["", "MY_"])
async def test_faust_takes_no_setting_from_the_environment(monkeypatch, prefix):
    monkeypatch.setenv("APP_ENV_PREFIX", prefix)
    ordinary = {
        "APP_VERSION": "1.4.2",
        "BROKER_URL": "amqp://localhost",
        "WEB_PORT": "tcp://127.0.0.1:80",
        "TIMEZONE": "Europe/Paris",
        "APP_WEB_ENABLED": "true",
    }
    for name, value in ordinary.items():
        monkeypatch.setenv(prefix + name, value)
    async with Agents("unlearnd") as agents:
        assert (agents.app.conf.version, agents.app.conf.web_enabled) == (1, False)
