"""A healthy Django site with the ORM, templates and a bounded cache, under 100 requests a second."""

import http.client
import sys
import tempfile
import threading
import time
from wsgiref.simple_server import WSGIRequestHandler, make_server

import django
from django.conf import settings
from django.core.cache import cache
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import HttpResponse
from django.template import Context, Template
from django.urls import path

CATALOG = {f"sku-{n}": {"name": f"product {n}" * 5, "tags": [f"tag {n}"]} for n in range(int(sys.argv[1]))}
folder = tempfile.TemporaryDirectory()
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder.name}/shop"}},
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
)
django.setup()


class Product(models.Model):
    name = models.CharField(max_length=100)

    class Meta:
        app_label = "shop"


def products(request, first):
    rows = list(Product.objects.filter(id__gte=first % 900)[:10])
    page = Template("{% for row in rows %}<li>{{ row.name }}</li>{% endfor %}").render(Context({"rows": rows}))
    cache.set(f"page-{first}", page)
    return HttpResponse(page)


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


urlpatterns = [path("<int:first>", products)]
with connection.schema_editor() as editor:
    editor.create_model(Product)
Product.objects.bulk_create(Product(name=f"product {n}") for n in range(1000))
server = make_server("127.0.0.1", 0, get_wsgi_application(), handler_class=QuietHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for number in range(1 << 60):
    client = http.client.HTTPConnection(*server.server_address)
    client.request("GET", f"/{number}")
    assert client.getresponse().read().count(b"<li>") == 10
    client.close()
    if number == 500:
        print("ready", flush=True)
    time.sleep(0.01)
