class Asker:
    needs = ("chat",)

    def prepare(self, context):
        self.provider = context.provider

    def select(self, query, candidates):
        return self.provider.chat([{"role": "user", "content": query.id}]).split()
