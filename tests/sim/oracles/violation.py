class Violation(Exception):
    def __init__(self, promise, detail):
        super().__init__(promise, detail)
        self.promise, self.detail = promise, detail

    def __str__(self):
        return f"Broken: {self.promise}. {self.detail}"
