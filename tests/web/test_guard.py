import http.client
from urllib.parse import urlsplit

import httpx
import pytest

import carcensus
from carcensus.errors import InputError
from carcensus.web.guard import MAX_UPLOAD_BYTES


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # through an SSH tunnel
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "localhost.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_only_the_apps_own_pages_may_ask(api, headers, status):
    reply = api.get("/api/surveys", headers=headers)
    assert reply.status_code == status
    assert "default-src 'self'" in reply.headers["content-security-policy"]


def test_a_link_may_open_a_page(api):
    assert api.get(
        "/identify", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    ).is_success


def test_beyond_loopback_everything_needs_the_token(footage):
    with carcensus.serve(footage, host="0.0.0.0", port=0) as server:
        address = urlsplit(server.url)
        token = address.query.removeprefix("token=")
        with httpx.Client(
            base_url=f"http://127.0.0.1:{address.port}", trust_env=False, timeout=180
        ) as client:
            for path in ("/map", "/api/surveys", "/static/app.js", "/api/surveys?token=é"):
                assert client.get(path).status_code == 401
            assert client.get("/api/surveys", headers={"Authorization": f"Bearer {token}"}).is_success
            welcome = client.get(f"/?{address.query}")
            assert (welcome.headers["location"], "HttpOnly" in welcome.headers["set-cookie"]) == ("/", True)
            assert client.get("/api/surveys").is_success
            assert client.get("/api/surveys", headers={"Host": "rebound.example"}).status_code == 400


@pytest.mark.parametrize(
    ("header", "status"),
    [({"Content-Length": MAX_UPLOAD_BYTES + 1}, 413), ({"Transfer-Encoding": "chunked"}, 411)],
)
def test_a_large_upload_is_refused_before_it_is_read(server, header, status):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=180)
    connection.request("POST", "/api/surveys/0/identify", headers=header)
    assert connection.getresponse().status == status
    connection.close()


def test_bad_options_are_named(footage, server, monkeypatch):
    for options, message in [
        ({"port": urlsplit(server.url).port}, "cannot listen"),
        ({"port": 70_000}, "cannot listen"),
        ({"basemap": "osm"}, "basemap must be"),
        ({"areas": "h3:99"}, "h3:N"),
    ]:
        with pytest.raises(InputError, match=message):
            carcensus.serve(footage, **options)
    monkeypatch.setenv("CARCENSUS_TOKEN", "short")
    with pytest.raises(InputError, match="16 or more"):
        carcensus.serve(footage)
