"""fakeredis, with the little of INFO that Berth asks for."""

import fakeredis


class FakeRedis(fakeredis.FakeRedis):
    def __init__(self):
        super().__init__(server=fakeredis.FakeServer(), decode_responses=True)

    def execute_command(self, *command, **options):
        if command[0].startswith("INFO"):
            return "run_id:fake\r\n"
        return super().execute_command(*command, **options)
