from support.service import append, running, tunnel_names


def test_a_followed_log_opens_a_case(tmp_path):
    with running(tmp_path, "--follow", tmp_path / "dns.csv") as service:
        append(tmp_path / "dns.csv", tunnel_names("leak.com"))
        assert service.await_case("leak.com").clients == ["10.0.0.7"]
        assert service.stop() == 0
