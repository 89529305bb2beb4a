"""What Celery is told of Redis."""

import ssl

import pytest
from redis import Redis

from app.doorbell import MAX_WAITING, QUEUE, Doorbell, celery_app
from app.errors import StartupError
from app.settings import load_settings
from tests.support.services import eventually


@pytest.mark.parametrize(
    ("query", "wanted"), [("", ssl.CERT_REQUIRED), ("?ssl_cert_reqs=none", ssl.CERT_NONE)]
)
def test_a_certificate_is_checked_unless_the_url_says_not(query, wanted):
    with celery_app(f"rediss://127.0.0.1/0{query}", 1) as app:
        for connection in app.connection_for_read(), app.connection_for_write():
            assert connection.ssl == {"ssl_cert_reqs": wanted}


@pytest.mark.parametrize("password", ["se/cret", "12/cret", "se#cret", "se?cret", "se;cret"])
def test_a_password_that_would_split_the_url_is_refused_and_not_shown(password):
    with pytest.raises(StartupError, match="percent-encode") as refusal:
        load_settings(broker_url=f"redis://:{password}@127.0.0.1:6379/0")
    assert "cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["redis://", "redis://u:a@%2F@[::1]:1//", "rediss://a/1?ssl_ca_certs=/b;rediss://c"]
)
def test_kombus_other_urls_are_taken(url):
    assert load_settings(broker_url=url).broker_url == url


def test_another_apps_long_task_is_not_queued_again(redis):
    with Redis.from_url(redis.url) as client, celery_app(redis.url, 5) as app:
        client.hset("unacked", "theirs", '[{"headers": {}, "properties": {}}, "", "celery"]')
        client.zadd("unacked_index", {"theirs": 1})
        with app.connection_for_read() as connection:
            connection.default_channel.qos.restore_visible()
        assert client.hdel("unacked", "theirs") == client.zrem("unacked_index", "theirs") == 1


def test_unanswered_messages_do_not_pile_up(redis):
    url = redis.url.removesuffix("0") + "1"  # A database that no worker listens to.
    bell = Doorbell(url)
    with Redis.from_url(url) as client:
        for _ in range(MAX_WAITING + 20):
            bell._send()
        assert client.llen(QUEUE) == MAX_WAITING
        client.delete(QUEUE)
        bell.ring()
        eventually(lambda: client.llen(QUEUE) == 1)
