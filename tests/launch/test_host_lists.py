"""Which rank goes to which host. The agents are forked on this machine, whatever their hosts are called."""

from launching import HOST, LaunchTest, mpiexec


def hosts_of(*flags, **options):
    result = mpiexec("-launcher", "fork", "-prepend-pattern", "%r %h", *flags, "echo", **options)
    pairs = sorted((int(line.split()[0]), line.split()[1]) for line in result.stdout.splitlines())
    return " ".join(host for _, host in pairs)


class Dealing(LaunchTest):
    def test_flags(self):
        cases = {
            "-hosts a:2,b": "a a b",
            "-hosts a:2,b -n 5": "a a b a a",
            "-hosts a,b,a": "a b a",
            "-hosts a:0,b": "b",
            "-hosts a:2,b,c -order-nodes ascending": "b c a a",
            "-hosts a,b:2,c -order-nodes DESCENDING": "b b a c",
            "-hosts a,localhost:2,b -skip-launch-node": "a b",
            "-hosts a:4,b -ppn 2 -n 5": "a a b b a",
            "-H a,a,b -N 1": "a b",
            "-H a,A,b -N 1": "a b",
            "--host a:3,b:2 --map-by node": "a b a b a",
            "--host a:2,b:2 --rank-by node": "a b a b",
            "-hosts a,b --map-by ppr:2:node": "a a b b",
            "-hosts a,b -n 4 -rankmap (vector,(1,1,3),(0,1,1))": "b b b a",
            "-hosts a,b -n 3 -rankmap 1,0": "b a b",
            "-hosts [fd00::1]:2,fd00::2": "fd00::1 fd00::1 fd00::2",
            "-host a,b echo : -n 2": "a b a",
            "-host b echo : -host a:2": "b a a",
            f"-hosts localhost,127.0.0.1,{HOST.upper()}": f"{HOST} {HOST} {HOST}",
        }
        for flags, expected in cases.items():
            self.assertEqual(hosts_of(*flags.split()), expected, flags)

    def test_bad_lists(self):
        self.assert_refused(["-hosts", ",", "true"], "names no host")
        self.assert_refused(["-hosts", "a:0", "true"], "no slots")
        self.assert_refused(["-hosts", "-oX", "true"], "starts with '-'")
        self.assert_refused(["-hosts", "a", "-rankmap", "1", "true"], "host number 1")


class Files(LaunchTest):
    def test_as_people_save_them(self):
        for text in (
            "a:2\nb\n",
            "a:2\r\nb:1",
            "a:2\rb\r",
            "\ufeffa slots=2\n\n  b  \n\n",
            "# cluster\n\ta\tSLOTS = 2\t# fast\n#c\nb slots=1 max_slots=4#x",
            "a\nA\nb",
            "a max-slots=2\nme@b port=22 binding=none\n",
            "a:2 user=me\nb cpu=1",
        ):
            self.assertEqual(hosts_of("-f", self.write("hosts", text)), "a a b", repr(text))
        self.assertEqual(hosts_of(env={"HYDRA_HOST_FILE": self.folder / "hosts"}), "a a b")

    def test_anything_else_gets_file_line_and_cause(self):
        cases = {
            "a\r\n\r\nb:x": "hosts:3: the count after ':' must be a whole number from 0",
            "a:": "hosts:1: the count",
            "a slots=-1": "hosts:1: slots must be",
            "a\nb 4": 'hosts:2: "4" follows the host',
            "a,b": "hosts:1: \"a,b\" is no host name, since it has ','",
            "a slotz=2": 'hosts:1: "slotz" is not known',
            "node:2:eth0": "hosts:1: \"node:2:eth0\" has more than one ':'",
            ":2": "hosts:1: a host name is missing",
            "a\u00a0slots=2": "hosts:1: a host name has the byte 0xC2",
            "a user=-x": 'hosts:1: "-x" is no user name',
            "a" * 300: "hosts:1: a host name is longer",
            "# none\n": "hosts names no host",
            "a\n".encode("utf-16"): "UTF-16",
            "#" * ((16 << 20) + 1): "larger than 16 MiB",
        }
        for text, message in cases.items():
            self.assert_refused(["-launcher", "fork", "-f", self.write("hosts", text), "true"], message)
        self.assert_refused(["-f", self.folder / "none", "true"], "none: No such file")
        self.assert_refused(["-f", self.folder, "true"], "Is a directory")

    def test_max_slots_is_a_limit(self):
        path = self.write("hosts", "localhost slots=1 max_slots=2")
        self.assert_refused(["-f", path, "-n", 3, "true"], "max_slots, 2")
        self.assert_refused(["-f", path, "-n", 2, "true", ":", "true"], "max_slots, 2")


class Schedulers(LaunchTest):
    def test_their_hosts_are_used(self):
        cases = [
            (
                {"SLURM_JOB_NODELIST": "n[08-10,3],m", "SLURM_TASKS_PER_NODE": "1(x3),2,1"},
                "n08 n09 n10 n3 n3 m",
            ),
            ({"SLURM_NODELIST": "r[1-2]n[1,4]x"}, "r1n1x r1n4x r2n1x r2n4x"),
            ({"PBS_NODEFILE": self.write("pbs", "a\na\nb\n")}, "a a b"),
            ({"LSB_MCPU_HOSTS": "a 2 b 1 "}, "a a b"),
            ({"LSB_HOSTS": "a a b"}, "a a b"),
            ({"PE_HOSTFILE": self.write("sge", "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n")}, "a a b"),
        ]
        for env, expected in cases:
            self.assertEqual(hosts_of(env=env), expected, env)

    def test_flags_win(self):
        self.assertEqual(hosts_of("-hosts", "c", env={"LSB_HOSTS": "a b"}), "c")
        for variable in "LOADL_HOSTFILE", "COBALT_NODEFILE":
            self.assertEqual(hosts_of(env={variable: self.write("nodes", "a\nb\n")}), "a b")
        self.assertEqual(hosts_of("-rmk", "user", env={"LSB_HOSTS": "a b"}), HOST)

    def test_bad_lists(self):
        for names in ("n[1-", "n[3-1]", "n[a]", "n[0-999999999]"):
            self.assert_refused(
                ["-launcher", "fork", "true"], "Slurm's host list", env={"SLURM_NODELIST": names}
            )
        self.assert_refused(["-launcher", "fork", "true"], "no count", env={"LSB_MCPU_HOSTS": "a 1 b"})
        self.assert_refused(["-rmk", "pbs", "true"], "not inside a job of pbs")
