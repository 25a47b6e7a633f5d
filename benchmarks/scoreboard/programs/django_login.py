"""Django, with a login view. Hashing the password takes the time, and needs no GIL."""

import secrets

from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
    ROOT_URLCONF=__name__,
    SECRET_KEY=secrets.token_hex(),
)
hasher = PBKDF2PasswordHasher()
STORED = hasher.encode("example", hasher.salt(), iterations=150_000)


def password_matches(password):
    return hasher.verify(password, STORED)


def log_in(request, user):
    return JsonResponse({"user": user, "accepted": password_matches("example")})


urlpatterns = [path("login/<int:user>", log_in)]
application = get_wsgi_application()
print("READY", flush=True)
