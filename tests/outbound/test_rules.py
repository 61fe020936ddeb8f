"""The rules on their own: these tests open no socket."""

import pytest

from marina_router.outbound import ForbiddenUrl, Rules, parse_networks
from marina_router.outbound.rules import parse_url

PRIVATE = ["127.0.0.1", "10.1.2.3", "192.168.0.9", "100.64.0.1", "::1", "fd00::1", "fec0::1"]
DISGUISED = ["::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::"]
NEVER = ["169.254.0.7", "fe80::1%eth0", "::ffff:169.254.0.7", "0.0.0.0", "224.0.0.1"]


@pytest.mark.parametrize("ip", PRIVATE + DISGUISED)
def test_a_private_address_needs_the_operators_leave(ip):
    with pytest.raises(ForbiddenUrl, match="MARINA_CALLBACK_NETWORKS"):
        Rules().check(ip, 80)
    Rules(parse_networks("0.0.0.0/0, ::/0")).check(ip, 80)


@pytest.mark.parametrize("ip", NEVER)
def test_a_link_local_address_is_barred_whatever_the_operator_allows(ip):
    with pytest.raises(ForbiddenUrl, match="never"):
        Rules(parse_networks("0.0.0.0/0,::/0")).check(ip, 80)


def test_marinas_own_ports_are_barred_but_not_that_port_on_other_hosts():
    rules = Rules(parse_networks("127.0.0.0/8,10.0.0.0/8,::1"))
    rules.bar_own([("", 8080), ("10.0.0.5", 5432)])
    for ip, port in ("127.0.0.1", 8080), ("127.9.9.9", 8080), ("::1", 8080), ("10.0.0.5", 5432):
        with pytest.raises(ForbiddenUrl, match="own"):
            rules.check(ip, port)
    rules.check("10.0.0.6", 8080)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "file:///etc/hosts",
        "http://",
        "http://a:b@host/",
        "http://h:99999/",
        "http://h/\r\nX: 1",
    ],
)
def test_what_is_not_a_plain_http_url_is_barred(url):
    with pytest.raises(ForbiddenUrl):
        parse_url(url)
